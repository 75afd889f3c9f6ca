"""Images, manifests, the pixel cache, views, strategies and splits."""
