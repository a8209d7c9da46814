"""The five lobes: placed by the lungs' shape, then moved onto the fissures that the image shows."""
