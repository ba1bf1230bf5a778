package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/cloud"
	"github.com/eksapply/eksapply/pkg/object"
)

var signedIn struct {
	once    sync.Once
	account *cloud.Account
	err     error
}

// loadAccount gives the cluster, secrets and charts one account, since an MFA code works only once.
func loadAccount(ctx context.Context) (*cloud.Account, error) {
	signedIn.once.Do(func() { signedIn.account, signedIn.err = cloud.Load(ctx, cloud.WithMFA(askMFACode)) })
	return signedIn.account, signedIn.err
}

// askMFACode opens the terminal itself: standard input may hold the manifests.
func askMFACode(device string) (string, error) {
	keyboard, err := os.OpenFile(keyboardDevice, os.O_RDWR, 0)
	if err != nil {
		return "", errors.New("there is no terminal to ask for the code: set the variables that `aws configure export-credentials --format env` prints")
	}
	defer keyboard.Close()
	fmt.Fprintf(os.Stderr, "MFA code for %s: ", words.Printable(device))
	code, _ := bufio.NewReader(keyboard).ReadString('\n') // STS refuses an empty one
	return strings.TrimSpace(code), nil
}

// lazyAccount loads the AWS configuration only for a chart in S3 or ECR, so that a broken one spoils no other run.
type lazyAccount func() (*cloud.Account, error)

func newLazyAccount(ctx context.Context, shown *progress) lazyAccount {
	return sync.OnceValues(func() (*cloud.Account, error) {
		resume := shown.pause() // it would draw over the question for a code
		defer resume()
		return loadAccount(ctx)
	})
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

// fetchSecrets counts them all as unread if there is no account to ask.
func fetchSecrets(ctx context.Context, load lazyAccount, references map[string]string) (values, pinned map[string]string, _ error) {
	account, err := load()
	if err == nil {
		return account.Secrets(ctx, references)
	}
	unread := object.UnreadSecrets{}
	for key := range references {
		unread[key] = err
	}
	return nil, references, unread
}
