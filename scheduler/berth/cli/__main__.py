from berth.cli import main

# The workers of `berth ui` may import this module.
if __name__ == "__main__":
    main(prog_name="berth")
