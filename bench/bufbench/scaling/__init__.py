"""--preset scaling, for someone who has a large machine.

sizing      the curves, and fitting them to the machine
page        the one page that it leaves, and the same for the body of a mail
"""
