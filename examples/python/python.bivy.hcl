function "python-example" {
  environment = "python"
  source      = "."
}

route "python-example" {
  path     = "/python"
  function = "python-example"
}
