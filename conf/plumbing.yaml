# @package _global_
defaults:
  - override /hydra/sweeper: plan
  - override /hydra/launcher: local
  - override /hydra/hydra_logging: none
  - override /hydra/job_logging: none

hydra:
  run:
    dir: ""
  sweep:
    dir: ""
