# A fix can span files, so each hook gets all the staged files in one process.
- id: cuda-refactor
  name: cuda-refactor check
  description: Fails if a CUDA kernel's use of memory has a fix.
  entry: cuda-refactor check
  language: python
  files: &code (?i)\.(cu|cuh)$
  require_serial: true
- id: cuda-refactor-apply
  name: cuda-refactor apply
  description: Makes the fixes in place.
  entry: cuda-refactor apply
  language: python
  files: *code
  require_serial: true
