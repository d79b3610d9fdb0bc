function "hello" {
  environment = "python"

  # For dependencies, give a folder with main.py and requirements.txt as source, in place of code.
  code = "hello.py"
}

route "hello" {
  path     = "/hello"
  function = "hello"
}
