"""The imputers. `base` has the only fit and transform; each other file is one method or one job."""
