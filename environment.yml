# Everything to build, test and benchmark gossipd without root. The scripts know it by its name.
name: gossipd
channels:
  - conda-forge
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake
  - ninja
  - pkg-config
  - catch2
  - cccl
  - cli11
  - cppzmq
  - dlpack
  - fmt
  - msgpack-cxx
  - spdlog
  - tomlplusplus
  - zeromq
  - python=3.12
  - pip
  - nanobind>=2.9
  - scikit-build-core
  - numpy
  - pytorch
  - pytest
  - pytest-timeout
  - pyzmq
  - safetensors
  - transformers
  - accelerate
  - peft
  - lightning
  - auditwheel
  - patchelf
  - openmpi
  - mpi4py
