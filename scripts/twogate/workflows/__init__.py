"""Where reading and writing meet the analysis: one module for each job."""
