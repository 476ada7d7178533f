# @package _global_
# A CPU process for each device, talking through MPI. Needs MPITRAMPOLINE_LIB.
backend: mpi
