"""Scores and their intervals.

Every metric takes `weights` as (resample, case) and returns one value for each resample, so that a thousand
bootstrap resamples cost a few matrix products. What is undefined is NaN.
"""
