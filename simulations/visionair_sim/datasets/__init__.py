"""From real or rendered photos to the tables that devices train on."""
