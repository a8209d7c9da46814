"""The five lobes: placed by the lungs' shape, then moved onto the fissures that the image shows.

"Swept" beside a limit means by Testing/lobe_limits.py, on three thick series and three thin ones read again at 3 mm.
"""
