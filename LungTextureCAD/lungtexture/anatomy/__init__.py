"""The body, the air around it, and the regions of the lungs.

"Swept" beside a limit means by Testing/anatomy_limits.py on 31 series, which the limits were also set on.
"""
