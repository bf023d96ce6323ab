"""Running a job on Ray. `driver.run_job` is the way in; Ray itself is imported only once there is work to do."""
