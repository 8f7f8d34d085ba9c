"""PM2.5 and weather from stations and sensors."""
