environment "stream-python" {
  language  = "python"
  pool_size = 0
}

function "stream-python" {
  environment = "stream-python"
  code        = "stream.py"
  max_body    = "1GiB"
  timeout     = "10m"
}

route "stream-python" {
  path     = "/python"
  function = "stream-python"
}

environment "stream-node" {
  language  = "node"
  pool_size = 0
}

function "stream-node" {
  environment = "stream-node"
  code        = "stream.js"
  max_body    = "1GiB"
  timeout     = "10m"
}

route "stream-node" {
  path     = "/node"
  function = "stream-node"
}

environment "stream-binary" {
  language  = "binary"
  pool_size = 0
}

function "stream-binary" {
  environment = "stream-binary"
  code        = "stream.sh"
  max_body    = "1GiB"
  timeout     = "10m"
}

route "stream-binary" {
  path     = "/binary"
  function = "stream-binary"
}

environment "stream-go" {
  language  = "go"
  pool_size = 0
}

package "stream-go" {
  environment = "stream-go"
  source      = "go"
}

function "stream-go" {
  package  = "stream-go"
  max_body = "1GiB"
  timeout  = "10m"
}

route "stream-go" {
  path     = "/go"
  function = "stream-go"
}
