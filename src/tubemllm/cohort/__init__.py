"""Running many images into one output folder, so that a run can stop and go on."""
