"""From a sheet whose columns are known to rows in the readings format."""
