"""The main job's steps, in order, as plain functions: pull, measure, judge, repair, record, alert."""
