find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS native.cpp)
target_link_libraries(_native PRIVATE gossip)
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
# A RUNPATH would hide the interpreter's own library folder. In a conda environment we would then
# load the system's older libstdc++, and a later `import torch` would fail.
target_link_options(_native PRIVATE LINKER:--disable-new-dtags)

install(TARGETS _native DESTINATION gossipd)
install(TARGETS gossip DESTINATION gossipd/lib)
install(TARGETS gossipd DESTINATION gossipd/bin)
