find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS native.cpp)
target_link_libraries(_native PRIVATE gossip)
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN")

install(TARGETS _native gossip gossipd DESTINATION gossipd)
