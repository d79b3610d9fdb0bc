function "hello" {
  environment = "python"
  code        = "hello.py"
}

route "hello" {
  path     = "/hello"
  function = "hello"
}
