package trigger

// AsyncConfig is the server's async block.
type AsyncConfig struct{}

// Validate reports all mistakes together.
func (c *AsyncConfig) Validate() error { return nil }
