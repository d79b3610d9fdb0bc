package workerapi

import (
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/observe/logbook"
)

// LogEntry makes a line of one of the version's instances.
func (v Version) LogEntry(instance string, at time.Time, stream api.LogStream, text string) logbook.Entry {
	return logbook.Entry{UID: v.UID, LogLine: api.LogLine{
		Time: at.UTC(), Namespace: v.Namespace, Function: v.Function, Version: v.Number, Instance: instance, Stream: stream, Text: text,
	}}
}
