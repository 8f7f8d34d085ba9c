"""A device in a federation: the ClientApp, enrolment, the connection, and what it sent."""
