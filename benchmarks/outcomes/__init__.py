"""What comes out right: errors, other packages' robots and learned policies."""
