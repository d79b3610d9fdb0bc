package jobspecs

import "github.com/bivyfn/bivy/api"

func init() { readers[api.KindTimer] = readTimer }

func readTimer(b *block) api.Object {
	timer := &api.Timer{}
	b.text("cron", &timer.Spec.Cron)
	b.flag("seconds", &timer.Spec.Seconds)
	b.text("time_zone", &timer.Spec.TimeZone)
	timer.Spec.Function = readTarget(b)
	return timer
}
