"""What has changed since an earlier scan. Only `analysis` and the registration behind it need torch."""
