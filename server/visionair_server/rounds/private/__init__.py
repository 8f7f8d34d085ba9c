"""Learning from private devices: what they are asked, and what is made of their noisy sum."""
