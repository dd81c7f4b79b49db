# The pinned sources of the libraries, for builds on machines that lack them.

# pin(NAME URL SHA256 DEBIAN_PATH [DEBIAN_SHA256]): the makers' archive and Debian's copy of it,
# which has a checksum of its own where Debian repacks it.
macro(pin name url sha256 debian_path)
  set(pin_${name} ${url} ${sha256} ${debian_path} ${ARGN} ${sha256})
endmacro()

pin(catch2 https://github.com/catchorg/Catch2/archive/refs/tags/v3.7.1.tar.gz
  c991b247a1a0d7bb9c39aa35faf0fe9e19764213f28ffba3109388e62ee0269c
  c/catch2/catch2_3.7.1.orig.tar.gz)
pin(cli11 https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.6.1.tar.gz
  377691f3fac2b340f12a2f79f523c780564578ba3d6eaf5238e9f35895d5ba95
  c/cli11/cli11_2.6.1+ds.orig.tar.xz
  fafd59a9fd365cbc22ae68e98d5bf51847c97229f9a7c9870f45ace2111b9dab)
pin(eigen https://gitlab.com/libeigen/eigen/-/archive/5.0.1/eigen-5.0.1.tar.gz
  e9c326dc8c05cd1e044c71f30f1b2e34a6161a3b6ecf445d56b53ff1669e3dec
  e/eigen3/eigen3_5.0.1.orig.tar.bz2
  197d404a98cb1f99925c4e2cbda278881b167ee2e6437ed97cffb5f9d4952e75)
pin(fmt https://github.com/fmtlib/fmt/releases/download/11.1.1/fmt-11.1.1.zip
  a25124e41c15c290b214c4dec588385153c91b47198dbacda6babce27edc4b45
  f/fmtlib/fmtlib_11.1.1+ds1.orig.tar.xz
  7d8550c9c5fdc4d03d50b55e0697176a19d3f34a3070580fb54e282da1aca555)
pin(json https://github.com/nlohmann/json/archive/refs/tags/v3.11.3.tar.gz
  0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406
  n/nlohmann-json3/nlohmann-json3_3.11.3.orig.tar.gz)
pin(libzip https://libzip.org/download/libzip-1.11.3.tar.xz
  9509d878ba788271c8b5abca9cfde1720f075335686237b7e9a9e7210fe67c1b
  libz/libzip/libzip_1.11.3.orig.tar.xz)
pin(protobuf https://github.com/protocolbuffers/protobuf/archive/refs/tags/v3.21.12.tar.gz
  930c2c3b5ecc6c9c12615cf5ad93f1cd6e12d0aba862b572e076259970ac3a53
  p/protobuf/protobuf_3.21.12.orig.tar.gz)
pin(xxhash https://github.com/Cyan4973/xxHash/archive/refs/tags/v0.8.3.tar.gz
  aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80
  x/xxhash/xxhash_0.8.3.orig.tar.gz)
pin(zlib https://github.com/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz
  9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23
  z/zlib/zlib_1.3.dfsg+really1.3.1.orig.tar.gz
  60dd315c07f616887caa029408308a018ace66e3d142726a97db164b3b8f69fb)

set(ONNX_OPT_SOURCES "$ENV{ONNX_OPT_SOURCES}" CACHE PATH
  "Where the libraries' archives are looked for, and kept once downloaded")

# Machines that cannot reach the internet often still reach a mirror of their own system.
function(debian_mirrors result)
  execute_process(COMMAND apt-get indextargets --no-release-info --format "$(REPO_URI)"
    OUTPUT_VARIABLE listed ERROR_QUIET)
  string(REGEX MATCHALL "https?://[^\n]+/debian/" mirrors "${listed}")
  list(REMOVE_DUPLICATES mirrors)
  set(${result} ${mirrors} PARENT_SCOPE)
endfunction()

# A file with a wrong checksum is never unpacked, and never stays where it would be found again.
function(download url archive sha256)
  file(DOWNLOAD ${url} ${archive}.part STATUS status INACTIVITY_TIMEOUT 60)
  list(GET status 0 code)
  if(code EQUAL 0)
    file(SHA256 ${archive}.part found)
    set(status "0;its checksum is ${found}, not ${sha256}")
  endif()
  if(code EQUAL 0 AND found STREQUAL sha256)
    file(RENAME ${archive}.part ${archive})
  else()
    file(REMOVE ${archive}.part)
    list(GET status 1 cause)
    message(STATUS "Cannot use ${url}: ${cause}")
  endif()
endfunction()

function(find_archive name result)
  list(POP_FRONT pin_${name} url sha256 debian_path debian_sha256)
  set(folder ${PROJECT_BINARY_DIR}/archives)
  if(ONNX_OPT_SOURCES)
    set(folder ${ONNX_OPT_SOURCES})
  endif()
  set(archive ${folder}/${name}.archive)

  debian_mirrors(mirrors)
  foreach(mirror IN LISTS mirrors)
    if(NOT EXISTS ${archive})
      download(${mirror}pool/main/${debian_path} ${archive} ${debian_sha256})
    endif()
  endforeach()
  if(NOT EXISTS ${archive})
    download(${url} ${archive} ${sha256})
  endif()
  if(NOT EXISTS ${archive})
    message(FATAL_ERROR "${name} is not installed, and cannot be downloaded. Install it, or save "
      "${url} as FOLDER/${name}.archive and set the variable ONNX_OPT_SOURCES to FOLDER.")
  endif()

  file(SHA256 ${archive} found)
  if(NOT found STREQUAL sha256 AND NOT found STREQUAL debian_sha256)
    message(FATAL_ERROR "${archive} is not ${url}: its checksum differs. Remove it.")
  endif()
  set(${result} ${archive} PARENT_SCOPE)
endfunction()

# Unpacks the library into the build tree, once, and sets NAME_source to its folder.
function(fetch_source name)
  list(GET pin_${name} 1 sha256)
  string(SUBSTRING ${sha256} 0 8 revision)
  set(folder ${PROJECT_BINARY_DIR}/sources/${name}-${revision})
  if(NOT EXISTS ${folder})
    find_archive(${name} archive)
    file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${folder}.part)
    file(GLOB top ${folder}.part/*)
    file(RENAME ${top} ${folder})
  endif()
  message(STATUS "${name}: built from its pinned source")
  set(${name}_source ${folder} PARENT_SCOPE)
endfunction()
