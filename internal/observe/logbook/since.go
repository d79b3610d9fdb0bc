package logbook

import (
	"time"

	"github.com/bivyfn/bivy/api"
)

// ParseSince reads a duration before now, or a time.
func ParseSince(text string, now time.Time) (time.Time, error) {
	var ago api.Duration
	if ago.UnmarshalText([]byte(text)) == nil && ago >= 0 {
		return now.Add(-time.Duration(ago)), nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return at, api.Errorf(api.ErrorInvalidArgument, "since: %.40q is neither a duration such as 10m nor a time such as 2026-01-31T09:00:00Z", text)
	}
	return at, nil
}
