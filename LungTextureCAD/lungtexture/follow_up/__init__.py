"""What has changed since an earlier scan. Nothing here needs torch: the caller brings the nodule model.

"Swept" beside a limit means by Testing/follow_up_limits.py: 184 simulated nodules, most of them against the pleura.
"""
