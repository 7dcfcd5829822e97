package install

import (
	"context"
	"errors"
	"regexp"
)

// redisVersion is the last under the BSD licence.
const redisVersion = "7.2"

var redisAnswer = regexp.MustCompile(`(?:Redis|Valkey) server v=(\S+)`)

// Redis returns redis-server, for a local cluster with fault tolerance.
func (in Installer) Redis(ctx context.Context) (Program, error) {
	r := recipe{
		title: "Redis " + redisVersion, folder: "redis-" + redisVersion, program: "redis-server", setting: "LONGHAUL_REDIS",
		remedy: `run "apt install redis-server" or "brew install redis"`,
	}
	if conda, found := findConda(); found {
		r.method = "with " + conda.name
		r.build = func(ctx context.Context, j *job) (string, error) {
			if err := j.createCondaPrefix(ctx, conda, "redis-server="+redisVersion); err != nil {
				return "", err
			}
			return identifyRedis(ctx, j.bin(r.program))
		}
	}
	return in.binary(ctx, r, identifyRedis)
}

func identifyRedis(ctx context.Context, path string) (string, error) {
	answer, err := ask(ctx, nil, path, "--version")
	if match := redisAnswer.FindStringSubmatch(answer); match != nil {
		return match[1], nil
	}
	return "", errors.Join(errors.New("its --version is not that of Redis"), err)
}
