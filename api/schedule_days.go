package api

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/robfig/cron/v3"
)

// starBit marks a day field for the library, which then needs both day fields to match.
const starBit = 1 << 63

var (
	cronParser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)
	weekdays   = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	toSeven    = regexp.MustCompile(`^(?:(\w+)-)?0*7(?:/(\d+))?$`)
	toSunday   = regexp.MustCompile(`(?i)^(0*[1-7]|mon|tue|wed|thu|fri|sat)-(?:sun|0+)\b`)
	notANumber = regexp.MustCompile(`^failed to parse int from (.*?): strconv`)
)

// parsePattern reads the day fields as crontab does, where the library differs: Sunday is also 7,
// and a day must match both fields if either begins with a star, even one with a step.
func parsePattern(text string) (*cron.SpecSchedule, error) {
	fields := strings.Fields(text)
	n := len(fields)
	hasDays := n >= 5 && fields[0][0] != '@'
	if hasDays {
		items := strings.Split(fields[n-1], ",")
		for i, item := range items {
			items[i] = sundayAsZero(toSunday.ReplaceAllString(item, "$1-7"))
		}
		fields[n-1] = strings.Join(items, ",")
	}
	parsed, err := cronParser.Parse(strings.Join(fields, " "))
	if err != nil {
		return nil, explainCron(err)
	}
	p := parsed.(*cron.SpecSchedule) // only @every gives another type
	// The library would search an empty field second by second.
	if slices.Contains([]uint64{p.Second, p.Minute, p.Hour, p.Dom, p.Month, p.Dow}, 0) {
		return nil, errNeverFires
	}
	if hasDays {
		p.Dom, p.Dow = p.Dom&^starBit, p.Dow&^starBit
		if strings.ContainsAny(fields[n-3][:1]+fields[n-1][:1], "*?") {
			p.Dom |= starBit
		}
	}
	return p, nil
}

// explainCron rewords those of the library's errors that do not say what to write. They are only text, with no types.
func explainCron(err error) error {
	if match := notANumber.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Errorf("%.40q is neither a number nor, in its field, a name such as JAN or MON. L, W and # are not supported", match[1])
	}
	if strings.Contains(err.Error(), "beyond end of range") {
		return fmt.Errorf("%w. A range cannot wrap around: split it in two, as in 22-23,0-2", err)
	}
	return err
}

// hasPartialStar tells the lines whose day fields a crontab and the library may combine differently.
func hasPartialStar(text string) bool {
	fields := strings.Fields(text)
	n := len(fields)
	if n < 5 {
		return false
	}
	plain := func(field string) bool { return field == "*" || field == "?" }
	return !plain(fields[n-3]) && !plain(fields[n-1]) && strings.ContainsAny(fields[n-3]+fields[n-1], "*?")
}

var errNeverFires = errors.New("it never fires")

// sundayAsZero rewrites a weekday or a range of them that ends in 7. It leaves mistakes for the library to name.
func sundayAsZero(item string) string {
	match := toSeven.FindStringSubmatch(item)
	if match == nil {
		return item
	}
	first, err := strconv.Atoi(match[1])
	if err != nil {
		first = slices.Index(weekdays, strings.ToLower(match[1]))
	}
	step, err := strconv.Atoi(match[2])
	if err != nil {
		step = 1
	}
	switch {
	case match[1] == "" || first == 7:
		return "0"
	case first < 0 || first > 7 || step == 0:
		return item
	}
	item = strconv.Itoa(first) + "-6/" + strconv.Itoa(step)
	if (7-first)%step == 0 {
		item += ",0"
	}
	return item
}
