"""The whole job behind `fastimpute fill`: from a file or a folder to tables, reports and models."""
