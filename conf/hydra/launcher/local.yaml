# One job at a time on this machine, each in fresh processes.
defaults:
  - /schemas/local@_here_
