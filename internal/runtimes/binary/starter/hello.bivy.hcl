function "hello" {
  environment = "binary"

  # Any script or program. For a build step, give a folder with build.sh as source, in place of code.
  code = "hello.sh"
}

route "hello" {
  path     = "/hello"
  function = "hello"
}
