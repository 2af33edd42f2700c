"""What the queried sources share: Prometheus, CloudWatch, Datadog and SQL."""
