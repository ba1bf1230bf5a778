package main

import (
	"context"
	"io"
	"strings"
	"sync"

	"github.com/eksapply/eksapply/pkg/cloud"
)

// lazyAccount loads the AWS configuration only for a chart in S3 or ECR, so that a broken one spoils no other run.
type lazyAccount func() (*cloud.Account, error)

func newLazyAccount(ctx context.Context) lazyAccount {
	return sync.OnceValues(func() (*cloud.Account, error) { return cloud.Load(ctx) })
}

func (load lazyAccount) OpenObject(ctx context.Context, address string) (io.ReadCloser, error) {
	account, err := load()
	if err != nil {
		return nil, err
	}
	return account.OpenObject(ctx, address)
}

func (load lazyAccount) RegistryLogin(ctx context.Context, host string) (username, password string, err error) {
	if !strings.Contains(strings.ToLower(host), "ecr") {
		return "", "", nil
	}
	account, err := load()
	if err != nil {
		return "", "", err
	}
	return account.RegistryLogin(ctx, host)
}
