"""What `correlation` and `pls` share: regressions that meet the readings at both ends of a gap."""
