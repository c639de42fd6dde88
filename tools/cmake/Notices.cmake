# The licences of what an installation holds besides gpuc, copied from the packages that it came from.

include_guard()

# gpuc_install_notice(<folder> <name> <file>...) installs the first file that exists.
function(gpuc_install_notice folder name)
  foreach(file IN LISTS ARGN)
    if(EXISTS ${file})
      file(REAL_PATH ${file} file)
      install(FILES ${file} DESTINATION ${folder} RENAME ${name}.txt)
      return()
    endif()
  endforeach()
  message(WARNING "No licence file for ${name} was found. Add it before you distribute this build.")
endfunction()

# For what the libraries link statically.
function(gpuc_install_linked_notices folder)
  gpuc_install_notice(${folder} LLVM /usr/share/doc/llvm-22-dev/copyright
    /usr/share/licenses/llvm/LICENSE /usr/share/licenses/llvm/LICENSE.TXT)
  gpuc_install_notice(${folder} Apache-2.0 /usr/share/common-licenses/Apache-2.0)
  gpuc_install_notice(${folder} zstd /usr/share/doc/libzstd-dev/copyright
    /usr/share/licenses/zstd/LICENSE /usr/share/licenses/libzstd/LICENSE)
endfunction()
