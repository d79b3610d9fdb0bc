environment "custom" {
  pool_size = 1

  runtime {
    # The command runs on a Nomad client, which does not have this folder, so the
    # program travels as an argument. A larger one belongs in an image or on the node.
    command = ["python3", "-u", "-c", file("runtime.py"), "--socket", "${BIVY_RUNTIME_SOCKET}"]
  }
}

function "custom" {
  environment = "custom"
  code        = "greet.py"
}

route "custom" {
  path     = "/custom"
  function = "custom"
}
