package natsconn

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	defaultReplicas = 3
	defaultMaxBytes = 256 << 20
	// accountShares leaves room in a small account for Bivy's streams and their replicas, and for others.
	accountShares = 32
)

// tooManyReplicas are JetStream's answers when it has no cluster, too few brokers,
// no such tier, or too little storage in the account, the cluster or one broker.
var tooManyReplicas = []jetstream.ErrorCode{10074, 10005, 10120, 10002, 10023, 10047}

// Refused reports whether JetStream answered with one of the codes.
func Refused(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

// EnsureStream creates or updates one of Bivy's streams. configure edits its Config, and what
// it leaves alone stays as an operator set it. The stream gets that many replicas or, for 0,
// as many as can be had up to three. It never gets fewer than it has.
func EnsureStream(ctx context.Context, js jetstream.JetStream, name string, replicas int, configure func(*jetstream.StreamInfo) error) (jetstream.Stream, error) {
	info := jetstream.StreamInfo{Config: jetstream.StreamConfig{Name: name, Storage: jetstream.FileStorage}}
	write, least := js.CreateStream, max(replicas, 1)
	existing, err := js.Stream(ctx, name)
	if err == nil {
		info = *existing.CachedInfo()
		info.Config.Metadata = maps.Clone(info.Config.Metadata)
		write, least = js.UpdateStream, info.Config.Replicas
	} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, err
	}
	if err := configure(&info); err != nil {
		return nil, err
	}
	most := max(cmp.Or(replicas, defaultReplicas), least)
	if existing != nil && most > least && !replicates(ctx, js, info.Config, most) {
		most = least
	}
	for config, n := info.Config, most; ; n-- {
		if config.Replicas = n; existing != nil && reflect.DeepEqual(config, existing.CachedInfo().Config) {
			return existing, nil
		}
		if stream, err := write(ctx, config); n == least || !Refused(err, tooManyReplicas...) {
			return stream, err
		}
	}
}

// replicates reports whether an existing stream is in a cluster. A lone broker refuses to create one with replicas, but
// older releases take them in an update, and then cannot load the stream at their next start. A cluster's name is no
// sign, since a lone leaf node has one too.
func replicates(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig, replicas int) bool {
	config.Replicas = replicas
	_, err := js.CreateStream(ctx, config)
	return err == nil || errors.Is(err, jetstream.ErrStreamNameAlreadyInUse)
}

// Allowance returns a size for a new stream that the account's limits allow, and whether they require one.
func Allowance(ctx context.Context, js jetstream.JetStream) (size int64, required bool, err error) {
	account, err := js.AccountInfo(ctx)
	if err != nil {
		return 0, false, err
	}
	size = defaultMaxBytes
	for _, tier := range append(slices.Collect(maps.Values(account.Tiers)), account.Tier) {
		for _, limit := range []int64{tier.Limits.StoreMaxStreamBytes, tier.Limits.MaxStore / accountShares} {
			if limit > 0 {
				size = min(size, limit)
			}
		}
		required = required || tier.Limits.MaxBytesRequired
	}
	return size, required, nil
}
