variable "nats_url" {
  type        = string
  description = "The broker, as nats://host:port"
}

variable "report_cron" {
  type    = string
  default = "@daily"
}

package "orders" {
  environment = "python"
  code        = "."
}

route "orders" {
  path       = "/orders"
  methods    = ["POST"]
  bearer_key = "orders/keys#api"
  function   = "accept"
}

function "accept" {
  package    = "orders"
  entrypoint = "orders.accept"
  env        = { BROKER_URL = var.nats_url }
}

queue "orders" {
  topic          = "orders"
  response_topic = "receipts"
  error_topic    = "orders-failed"
  max_retries    = 1
  function       = "fulfil"
}

function "fulfil" {
  package    = "orders"
  entrypoint = "orders.fulfil"
  secrets    = { SIGNING_KEY = "orders/keys#signing" }
}

timer "report" {
  cron     = var.report_cron
  function = "report"
}

function "report" {
  package    = "orders"
  entrypoint = "orders.report"
  env        = { BROKER_URL = var.nats_url }
}
