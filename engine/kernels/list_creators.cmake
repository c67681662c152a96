# Writes OUTPUT, a C++ file that defines SharedCreators over the .cc files in DIRECTORY/ops.
# Kernels cannot register themselves: a linker drops a static library's files that nothing names.
file(GLOB files "${DIRECTORY}/ops/*.cc")
set(text "#include \"engine/kernels/registry.h\"\n\nnamespace inferry {\n")
set(all "")
foreach(file IN LISTS files)
  file(READ "${file}" code)
  string(REGEX MATCHALL "\nKernelOr Create[A-Za-z0-9]+Kernel" definitions "${code}")
  foreach(definition IN LISTS definitions)
    string(APPEND text "${definition}(ProgramBuilder&, const Graph&, const Node&);")
    string(REPLACE "\nKernelOr " "" name "${definition}")
    string(APPEND all "${name}, ")
  endforeach()
endforeach()
file(WRITE "${OUTPUT}" "${text}

absl::Span<const KernelCreator> SharedCreators() {
  static constexpr KernelCreator kCreators[] = {${all}};
  return kCreators;
}

}  // namespace inferry
")
