"""Taking photos with a camera, a snapshot URL or a stream."""
