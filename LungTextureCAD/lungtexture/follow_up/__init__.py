"""What has changed since an earlier scan. Nothing here needs torch: the caller brings the nodule model."""
