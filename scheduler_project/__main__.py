from scheduler_project.cli import main

main(prog_name="agenda")
