//go:build unix

package main

import "os"

const keyboardDevice = "/dev/tty"

func takesEscapes(*os.File) bool { return true }
