"""Many runs that differ in their settings."""
