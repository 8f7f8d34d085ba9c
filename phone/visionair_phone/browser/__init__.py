"""What runs only in the browser: stand-ins for compiled libraries, and the API's entry."""
