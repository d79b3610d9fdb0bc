package command

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/console"
)

func (x *execution) printTraffic(t api.Traffic) {
	minutes := int(time.Duration(t.Step) * time.Duration(len(t.Series)) / time.Minute)
	x.Heading("Recent Traffic")
	if total := t.Total; total.Calls == 0 {
		x.Printf("No calls in the last %s", console.Count(minutes, "minute"))
	} else {
		x.Table([][]string{{"Period", "Calls", "Errors", "Cold Starts", "P50", "P99"}, {
			console.Count(minutes, "minute"), fmt.Sprint(total.Calls), fmt.Sprint(total.Errors), fmt.Sprint(total.ColdStarts), latency(total.P50), latency(total.P99),
		}})
	}
	for _, problem := range t.Problems {
		x.Colourf(console.Yellow, "%s", console.Capitalized(problem))
	}
}

// latency gives two digits, as an estimate has no more.
func latency(milliseconds float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(milliseconds*1000, 'g', 2, 64), 64) // it was just formatted
	return (time.Duration(rounded) * time.Microsecond).String()
}

func (x *execution) printFailedCall(call *api.FailedCall) {
	if call == nil {
		return
	}
	facts := []string{timestamp(call.Time), "status " + strconv.Itoa(call.Status)}
	if call.Version != 0 {
		facts = append(facts, "version "+strconv.Itoa(call.Version))
	}
	message := call.Message
	if call.Reason != "" {
		message = call.Reason + ": " + message
	}
	x.Heading("Last Failed Call")
	x.Printf("%s, request %s\n%s", strings.Join(facts, ", "), call.RequestID, indent(message))
}
